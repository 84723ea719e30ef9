"""The master's own service with no learner beside it.

python -m benchmarks.programs.service_alone FOLDER

It checks, drops repeats, stores and acknowledges as in a run. It prints its address.
"""

import sys
import time
from pathlib import Path

from benchmarks.harness.uploads import pendulum_spec
from lexci.config.loader import load_config
from lexci.core.address import Address
from lexci.core.status import RunStatus
from lexci.master.persistence.run_folder import RunFolder
from lexci.master.scheduling.board import Board
from lexci.master.serving.commands import Commands, StopRequest
from lexci.master.serving.export_worker import ExportWorker
from lexci.master.serving.intake import Intake
from lexci.master.serving.minion_service import MinionService
from lexci.master.serving.operator_service import OperatorService
from lexci.master.serving.roster import Roster
from lexci.master.serving.server import Server
from lexci.master.serving.shared_files import SharedFiles


def main(folder: Path) -> None:
    config, board = load_config("pendulum"), Board()
    run = RunFolder(folder, config, resume=False)
    roster, episodes = Roster(board), run.episodes
    intake = Intake(config, episodes, board, roster)
    intake.settle_spec(pendulum_spec())
    server = Server(Address("127.0.0.1", 0), None)
    minions = MinionService(config, "alone", intake, board, roster, ExportWorker(episodes))
    commands, files = Commands(board, roster, run, StopRequest(board)), SharedFiles(folder)
    server.serve(minions, OperatorService("alone", commands, RunStatus, minions.scope, files))
    print(server.address, flush=True)
    while True:
        time.sleep(1)
        board.take(timeout=0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
