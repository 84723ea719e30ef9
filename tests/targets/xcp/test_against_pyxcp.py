"""pyxcp is an XCP master by other people. It judges the simulated ECU, and lexci's packets."""

import struct
from contextlib import closing

import pytest

from benchmarks.plants.protocols.xcp import pyxcp_master
from tests.processes import wait_until
from tests.targets.xcp.ecu import (
    EPK,
    EPK_AT,
    PLANT,
    RAM_AT,
    SEED,
    Ecu,
    a2l,
    key_for,
    plant,
    serving,
)

pytestmark = pytest.mark.posix


def place_of(port):
    return port.address.partition("slcan/")[2] or port.port


@pytest.mark.parametrize(
    ("transport", "order", "longest"), [("udp", "<", 248), ("tcp", ">", 248), ("can", ">", 8)]
)
def test_a_whole_session_has_the_packets_that_pyxcp_sends(tmp_path, transport, order, longest):
    ecus = own, other = [Ecu(order=order, longest_packet=longest) for _ in range(2)]
    for ecu in ecus:
        struct.pack_into(f"{order}f", ecu.other, 4, 42.5)
        ecu.identify({5: EPK})
        ecu.lock(0x01)
        ecu.have_pages(0, 0)
    body = PLANT.replace("ECU_ADDRESS 0x1000", "ECU_ADDRESS 0x1004 ECU_ADDRESS_EXTENSION 3")
    keys = {"safe": {"valve": 5}, "running": {}, "unlock": f"{key_for.__module__}:key_for"}
    with serving(own, transport) as port:
        found = plant(tmp_path, a2l(body, order), port.address, page=1, daq="slow", **keys)
        with closing(found.open_driver()) as driver:
            driver.write(found.phases.safe)
            assert driver.probe(found.phases.keys["flow"]) == 42.5

    with serving(other, transport) as port, pyxcp_master(transport, place_of(port)) as master:

        def uploaded(length):
            sizes = [min(length - at, longest - 1) for at in range(0, length, longest - 1)]
            return b"".join(master.upload(size) for size in sizes)

        properties = master.slaveProperties
        assert (properties.maxCto, properties.maxDto) == (longest, longest)
        assert properties.byteOrder == {"<": "INTEL", ">": "MOTOROLA"}[order]
        assert properties.supportsCalpag and properties.supportsDaq
        master.synch()
        assert master.getStatus().resourceProtectionStatus.calpag
        parts = range(0, len(SEED), longest - 2)
        assert b"".join(bytes(master.getSeed(int(at > 0), 1).seed) for at in parts) == SEED
        for at in parts:
            master.unlock(len(SEED) - at, key_for(1, SEED)[at : at + longest - 2])
        for _ in range(2):
            assert not master.getStatus().resourceProtectionStatus.calpag
        assert uploaded(master.getId(5).length) == EPK
        master.setMta(EPK_AT)
        assert uploaded(len(EPK)) == EPK
        assert master.getDaqProcessorInfo().daqProperties.daqConfigType == "DYNAMIC"
        assert master.getDaqResolutionInfo().maxOdtEntrySizeDaq == longest - 1
        master.startStopSynch(0)
        master.freeDaq()
        master.allocDaq(1)
        master.allocOdt(0, 1)
        master.allocOdtEntry(0, 0, 1)
        master.setDaqPtr(0, 0, 0)
        master.writeDaq(0xFF, 4, 3, 0x1004)
        master.setDaqListMode(0, 0, 1, 1, 0)
        assert master.startStopDaqList(2, 0).firstPid == 0
        master.startStopSynch(1)
        master.setCalPage(2, 0, 1)
        valve = struct.pack(f"{order}I", 500)
        if longest == 8:
            master.setMta(0x2004)
            master.download(valve)
        else:
            master.shortDownload(0x2004, 0, valve)
        master.setCalPage(1, 0, 1)
        assert master.shortUpload(4, 0x2004) == valve
        assert master.shortUpload(4, 0x1004, 3) == struct.pack(f"{order}f", 42.5)
    assert own.received == other.received and own.cal == other.cal


@pytest.mark.parametrize(
    "traits",
    [
        {"longest_packet": 8},
        {"longest_packet": 16, "identification_field": 1, "fixed_timestamp": 4, "order": ">"},
        {"longest_packet": 16, "identification_field": 2, "fixed_timestamp": 2},
        {"longest_packet": 16, "identification_field": 3},
    ],
)
def test_pyxcp_sets_up_daq_by_itself_and_decodes_the_samples(traits):
    from pyxcp.daq_stim import DaqList, DaqOnlinePolicy

    class Policy(DaqOnlinePolicy):
        def initialize(self):
            pass

        def finalize(self):
            pass

        def on_daq_list(self, number, received_at, sampled_at, values):
            seen[number] = sorted(values)

    ecu, seen = Ecu(**traits), {}
    struct.pack_into(f"{ecu.order}f4xi4xI4xi4xH", ecu.ram, 0, 42.5, -7, 70000, 9, 513)
    types = ("F32", "I32", "U32", "I32", "U16")
    measured = [(f"m{i}", RAM_AT + 8 * i, 0, kind) for i, kind in enumerate(types)]
    lists = [
        DaqList("a", 0, False, False, measured[:4]),
        DaqList("b", 0, False, False, measured[4:]),
    ]
    policy = Policy(lists)
    with serving(ecu) as port, pyxcp_master("udp", port.port, policy):
        policy.setup(write_multiple=False)
        policy.start()
        wait_until(lambda: len(seen) == 2)
        policy.stop()
    assert seen == {0: [-7, 9, 42.5, 70000], 1: [513]}
