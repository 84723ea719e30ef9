# Builds $(BUILD)/firmware.elf. For your own board and plant, change BOARD, PLANT and CPU.
BOARD ?= mps2
PLANT ?= pendulum.c
CPU ?= -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16
OPTIMISE ?= -O2
BUILD ?= build

# Set to 1 where the plant's action is a whole number, or where the policy may be recurrent.
LEXCI_DISCRETE ?= 0
LEXCI_RECURRENT ?= 0
# Set to 0 to save flash, where no run has task.track or held noise.
LEXCI_TRACKING ?= 1

# The folder of lexci.c and lexci.h: this one if you have copied them here, or else lexci's own.
RUNTIME ?= $(patsubst %/lexci.c,%,$(firstword $(wildcard \
    ./lexci.c ../../lexci/export/c_runtime/lexci.c ../../../export/c_runtime/lexci.c)))
ifeq ($(RUNTIME),)
$(error lexci.c and lexci.h are missing; copy them here from a C export, or set RUNTIME)
endif

CC = arm-none-eabi-gcc
CFLAGS = $(CPU) -std=c99 $(OPTIMISE) -g -Wall -Wextra -Wdouble-promotion -Werror \
    -ffunction-sections -fdata-sections -I. -I$(RUNTIME) \
    -DLEXCI_DISCRETE=$(LEXCI_DISCRETE) -DLEXCI_RECURRENT=$(LEXCI_RECURRENT) \
    -DLEXCI_TRACKING=$(LEXCI_TRACKING)
LDFLAGS = -nostartfiles --specs=nano.specs -T $(BOARD).ld -Wl,--gc-sections
SOURCES ?= main.c frames.c control.c $(PLANT) $(BOARD).c $(RUNTIME)/lexci.c
COMMAND = $(CC) $(CFLAGS) $(LDFLAGS) $(SOURCES) -lm

$(BUILD)/firmware.elf: $(SOURCES) $(wildcard *.h) $(RUNTIME)/lexci.h $(BOARD).ld $(BUILD)/command
	$(COMMAND) -o $@

# It changes with any setting, so that another plant, board or switch builds the firmware again.
$(BUILD)/command: ALWAYS
	@mkdir -p $(BUILD)
	@echo $(COMMAND) | cmp -s - $@ || echo $(COMMAND) > $@

.PHONY: ALWAYS
