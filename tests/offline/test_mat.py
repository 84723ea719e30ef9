"""MAT files in the layouts of MATLAB, Simulink and ControlDesk."""

import numpy as np
import pandas as pd
import pytest
from matio import save_to_mat
from matio.utils.matclass import MatlabOpaque
from scipy.io import savemat

from lexci import LexciError
from tests.offline import libmatio

T, FLOW, VALVE = 0.5 * np.arange(6), np.arange(10.0, 16), np.arange(6.0) / 4
MAP = {"observations": ["flow"], "actions": {"valve": [0, 2]}, "period": 0.5}
FAST = 0.1 * np.arange(26)  # at which a flow of 10 + 2 t is FLOW at every step
EMPTY = np.empty((0, 0))


@pytest.fixture(params=["7", "7.3"])
def saved(request, tmp_path):
    return lambda **variables: libmatio.save(tmp_path / "log.mat", request.param, **variables)


def is_the_log(episodes):
    (episode,) = episodes
    np.testing.assert_allclose(episode.observations[:, 0], FLOW)
    np.testing.assert_allclose(episode.actions[:, 0], VALVE[:-1])
    return True


def test_arrays_give_the_episodes_of_the_same_csv(imported, saved):
    t, batch, hot = np.array([0, 0.5, 1, 0, 0.5, 1]), "aaabbb", np.arange(6) == 2
    rows = zip(t, FLOW, VALVE, batch, hot, strict=True)
    text = "t,flow,valve,batch,hot\n" + "\n".join(",".join(map(str, row)) for row in rows)
    keys = {**MAP, "time": "t", "episode": "batch", "terminated": "hot", "reward": "flow"}
    file = saved(t=t, Flow=FLOW.astype("i2")[None], valve=VALVE, batch=tuple(batch), hot=hot, k=3)
    ours, theirs = imported(file, **keys), imported(text, **keys)
    assert [e.terminated for e in ours] == [True, False]
    for one, other in zip(ours, theirs, strict=True):
        for field in ("observations", "actions", "rewards"):
            np.testing.assert_array_equal(getattr(one, field), getattr(other, field))


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])  # To File's rows, To Workspace's
def test_a_matrix_has_numbered_signals(imported, saved, turn):
    file = saved(ans=turn(np.stack([T, FLOW, VALVE])))
    keys = {"observations": ["ans(2)"], "actions": {"ans(3)": [0, 2]}, "period": 0.5}
    assert is_the_log(imported(file, **keys, time="ans(1)"))
    with pytest.raises(LexciError, match=r"ans could be 3 signals; .* ans\(1\) or ans\(2\)"):
        imported(file, **keys, time="ans")


def test_rows_that_come_faster_than_the_steps_are_sampled(imported, saved):
    file = saved(out={"tout": FAST, "flow": 10 + 2 * FAST, "valve": FAST / 2})
    assert is_the_log(imported(file, **MAP, time="tout"))


def test_a_struct_array_may_have_an_element_for_each_row(imported, saved):
    rows = [{"flow": flow, "valve": valve} for flow, valve in zip(FLOW, VALVE, strict=True)]
    assert is_the_log(imported(saved(log=rows), **MAP))


def signal(values, label=""):
    return {"values": values, "dimensions": 1, "label": label}


def test_structures_with_time_may_differ_in_rate(imported, saved):
    scope = [signal(10 + 2 * FAST, "<flow>"), signal((10 + 2 * FAST).reshape(1, 1, -1))]
    file = saved(
        ScopeData={"time": FAST, "signals": scope, "blockName": "rig/Scope"},
        valve={"time": T, "signals": signal(VALVE, "u"), "blockName": "rig/To Workspace"},
    )
    assert is_the_log(imported(file, **MAP))
    assert is_the_log(imported(file, **{**MAP, "observations": ["ScopeData(2)"]}))
    with pytest.raises(LexciError, match="period is missing"):
        imported(file, **{**MAP, "period": None})
    with pytest.raises(LexciError, match=r"more often than every 0\.1 s, but period is 0\.01"):
        imported(file, **{**MAP, "period": 0.01})


def test_a_structure_without_time_needs_one_beside_signals_with_time(imported, saved):
    flow = {"time": FAST, "signals": signal(10 + 2 * FAST)}
    file = saved(flow=flow, valve={"time": EMPTY, "signals": signal(VALVE)}, tout=T)
    assert is_the_log(imported(file, **MAP, time="tout"))
    with pytest.raises(LexciError, match="valve has no times, and other signals have"):
        imported(file, **MAP)


def test_control_desk_has_rasters_paths_and_units(imported, saved):
    def y(path, name, data, raster, unit=""):
        about = {"Name": name, "Type": 4, "Data": data[None], "Unit": unit, "Device": "Platform"}
        return {**about, "Path": f"Model Root/{path}", "XIndex": np.int32(raster)}

    x = [{"Name": "", "Data": t[None], "Unit": "s", "Raster": "HostService"} for t in (FAST, T)]
    ys = [y("Rig/flow", "In1", 10 + 2 * FAST, 1, "l/min"), y("Rig/valve", "In1", VALVE, 2, "°")]
    file = saved(exp1_001={"X": x, "Y": ys, "Description": {"GeneralSettings": "none"}})
    episodes = imported(file, **MAP)
    assert is_the_log(episodes)
    assert imported.units == ("l/min", "°")
    assert is_the_log(imported(file, **{**MAP, "observations": ["Model Root/Rig/flow/In1"]}))
    with pytest.raises(LexciError, match=r"in the map, write flow\.In1 or valve\.In1"):
        imported(file, **{**MAP, "observations": ["In1"]})


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ({"flows": FLOW}, "no signal flow; did you mean flows"),
        ({"flow": FLOW[1:]}, "flow has 5 samples, and valve 6"),
        ({"flow": tuple("abcdef")}, "signal flow: holds no real numbers"),
        ({"flow": np.where(T == 1, np.nan, FLOW)}, "sample 3, signal flow: has no finite number"),
        ({"a": {"flow": FLOW}, "b": {"flow": FLOW}}, r"write a\.flow or b\.flow"),
    ],
)
def test_an_error_names_the_signal(imported, saved, variables, problem):
    with pytest.raises(LexciError, match=problem):
        imported(saved(valve=VALVE, **variables), **MAP)


def test_a_damaged_file_and_a_missing_map_are_named(imported, saved):
    file = saved(flow=np.random.default_rng(0).random(999), valve=VALVE)
    with pytest.raises(LexciError, match="needs --map"):
        imported(file)
    file.write_bytes(file.read_bytes()[:2000])
    with pytest.raises(LexciError, match=r"log\.mat cannot be read as a MAT file"):
        imported(file, **MAP)


def test_version_4_is_known_by_its_suffix(imported, tmp_path):
    savemat(tmp_path / "old.MAT", {"flow": FLOW, "valve": VALVE}, appendmat=False, format="4")
    assert is_the_log(imported(tmp_path / "old.MAT", **MAP))


# libmatio writes no objects. These have the properties of MATLAB's classes.


def thing(kind, **properties):
    return MatlabOpaque(properties, kind)


def struct(**fields):
    return np.array([[tuple(fields.values())]], [(name, object) for name in fields])


def timeseries(data, unit="", **time):
    about = thing("tsdata.timemetadata", **{"Units": "seconds", "Time_": EMPTY, **time})
    unit = thing("tsdata.datametadata", Units=unit)
    return thing("timeseries", Data_=data, Time_=EMPTY, TimeInfo=about, DataInfo=unit)


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_a_simulation_output_has_datasets_and_timeseries(imported, tmp_path, version):
    unit = thing("Simulink.SimulationData.Unit", Name="l/min")
    even = {"Start_": 0.0, "Increment_": 100.0, "Length": 26.0, "Units": "milliseconds"}
    bus = struct(flow=timeseries((10 + 2 * FAST).reshape(1, 1, -1), unit, **even))
    elements = np.empty((1, 2), object)
    elements[0] = [
        thing("Simulink.SimulationData.Signal", Name="sensors", Values=bus),
        thing("Simulink.SimulationData.Signal", Name="valve", Values=timeseries(VALVE, Time_=T)),
    ]
    storage = thing("Simulink.SimulationData.Storage.RamDatasetStorage", Elements=elements)
    logged = struct(logsout=thing("Simulink.SimulationData.Dataset", Storage_=storage), tout=FAST)
    variables = {"out": thing("Simulink.SimulationOutput", Data=logged), "d": thing("iddata", y=T)}
    save_to_mat(str(file := tmp_path / "out.mat"), variables, version)
    episodes = imported(file, **MAP)
    assert is_the_log(episodes) and imported.units[0] == "l/min"
    assert is_the_log(imported(file, **{**MAP, "observations": ["out.logsout.sensors.flow"]}))
    with pytest.raises(LexciError, match=r"cannot read d \(iddata\).*Structure With Time"):
        imported(file, **{**MAP, "observations": ["y"]})


def test_tables_have_columns_and_timetables_have_dates(imported, tmp_path):
    table, file = pd.DataFrame({"flow": FLOW, "valve": VALVE}), tmp_path / "log.mat"
    save_to_mat(str(file), {"log": table}, "v7")
    assert is_the_log(imported(file, **MAP))
    save_to_mat(str(file), {"log": table.set_index(pd.to_datetime(1.8e9 + T, unit="s"))}, "v7")
    episodes = imported(file, **MAP)
    assert is_the_log(episodes) and episodes[0].timestamps.tolist() == (1.8e9 + T[:-1]).tolist()
