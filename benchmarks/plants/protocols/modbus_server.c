/* A Modbus server on libmodbus, whose tables lie in a file that its parent maps too.
 *
 *   modbus_server MEMORY tcp PORT | MEMORY gateway PORT | MEMORY rtu LINK
 *
 * `gateway` is RTU's frames on TCP. `rtu` makes a pseudo-terminal, and a link to it. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <modbus/modbus.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <termios.h>
#include <unistd.h>

enum { REGISTERS = 400, BITS = 2400, LOGGED = 1024 };

/* The same as Memory in modbus.py. */
static struct {
  uint16_t holding[REGISTERS], input[REGISTERS];
  uint8_t coil[BITS], discrete[BITS];
  uint16_t refuses_valve, refuses_flow, lacks_mask_write, silent_device;
  uint32_t requests;
  uint16_t log[LOGGED][4]; /* device, function, address, count */
} *memory;

static void require(int holds, const char *what) {
  if (!holds) {
    perror(what);
    exit(1);
  }
}

static void answer(modbus_t *bus, modbus_mapping_t *tables, const uint8_t *request, int length) {
  const uint8_t *pdu = request + modbus_get_header_length(bus);
  int device = pdu[-1], function = pdu[0], address = pdu[1] << 8 | pdu[2];
  int count = function == 5 || function == 6 || function == 22 ? 1 : pdu[3] << 8 | pdu[4];
  uint16_t row[4] = {device, function, address, count};
  memcpy(memory->log[memory->requests % LOGGED], row, sizeof row);
  memory->requests++;
  if (device == memory->silent_device) return;
  memory->input[0] = memory->holding[0]; /* the flow has twice the valve's scale */
  int is_valve = address == 0 && (function == 6 || function == 16);
  int is_flow = address == 0 && function == 4;
  if (function == 22 && memory->lacks_mask_write)
    modbus_reply_exception(bus, request, MODBUS_EXCEPTION_ILLEGAL_FUNCTION);
  else if ((is_valve && memory->refuses_valve) || (is_flow && memory->refuses_flow))
    modbus_reply_exception(bus, request, MODBUS_EXCEPTION_SLAVE_OR_SERVER_FAILURE);
  else
    modbus_reply(bus, request, length, tables);
}

static int listen_on(int port) {
  struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  int listener = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  require(!bind(listener, (struct sockaddr *)&address, sizeof address), "bind");
  require(!listen(listener, 64), "listen");
  return listener;
}

static int open_terminal(const char *link) {
  struct termios settings;
  int end = posix_openpt(O_RDWR | O_NOCTTY);
  require(end >= 0 && !grantpt(end) && !unlockpt(end), "posix_openpt");
  int far_end = open(ptsname(end), O_RDWR | O_NOCTTY); /* kept, so that a client may come and go */
  require(!tcgetattr(far_end, &settings), "tcgetattr");
  cfmakeraw(&settings);
  require(!tcsetattr(far_end, TCSANOW, &settings) && !symlink(ptsname(end), link), link);
  return end;
}

int main(int count, char **arguments) {
  require(count == 4, "three arguments");
  signal(SIGPIPE, SIG_IGN);
  int file = open(arguments[1], O_RDWR), is_serial = !strcmp(arguments[2], "rtu");
  memory = mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  require(memory != MAP_FAILED, arguments[1]);
  modbus_mapping_t tables = {
      .nb_bits = BITS,           .tab_bits = memory->coil,
      .nb_input_bits = BITS,     .tab_input_bits = memory->discrete,
      .nb_registers = REGISTERS, .tab_registers = memory->holding,
      .nb_input_registers = REGISTERS, .tab_input_registers = memory->input,
  };
  int is_tcp = !strcmp(arguments[2], "tcp");
  modbus_t *bus = is_tcp ? modbus_new_tcp(NULL, 0) : modbus_new_rtu("unused", 115200, 'N', 8, 1);
  if (!is_tcp) modbus_set_slave(bus, 1);
  int first = is_serial ? open_terminal(arguments[3]) : listen_on(atoi(arguments[3]));
  puts("ready");
  fflush(stdout);

  fd_set watched, ready;
  FD_ZERO(&watched);
  FD_SET(STDIN_FILENO, &watched);
  FD_SET(first, &watched);
  for (int last = first;;) {
    ready = watched;
    if (select(last + 1, &ready, NULL, NULL, NULL) < 0) continue;
    if (FD_ISSET(STDIN_FILENO, &ready)) return 0;
    for (int line = first; line <= last; line++) {
      if (!FD_ISSET(line, &ready)) continue;
      if (line == first && !is_serial) {
        int client = accept(first, NULL, NULL);
        if (client >= 0) FD_SET(client, &watched);
        if (client > last) last = client;
        continue;
      }
      uint8_t request[MODBUS_MAX_ADU_LENGTH];
      modbus_set_socket(bus, line);
      int length = modbus_receive(bus, request);
      if (length > 0) answer(bus, &tables, request, length);
      if (length < 0 && !is_serial) {
        FD_CLR(line, &watched);
        close(line);
      }
    }
  }
}
