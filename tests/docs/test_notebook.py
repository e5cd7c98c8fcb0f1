"""The tour in a real kernel, which is interrupted twice over during its sweep."""

import signal

import nbformat
import psutil
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from devtools.processes import ROOT, assert_whole, trials_in

pytestmark = pytest.mark.slow
# A short first epoch could otherwise fall between two updates, and no interrupt would come.
EVERY_UPDATE = "import raysbr.notebook.progress as shown; shown.SECONDS_BETWEEN_UPDATES = 0\n"


class Interrupting(NotebookClient):
    interrupts = 2

    def process_message(self, message, cell, index):
        text = message["content"].get("data", {}).get("text/plain", "")
        if self.interrupts and "running, epoch 1" in text:
            kernel = psutil.Process(self.km.provisioner.pid)
            for _ in range(self.interrupts):
                kernel.send_signal(signal.SIGINT)
                psutil.wait_procs([kernel], timeout=0.2)
            self.interrupts = 0
        return super().process_message(message, cell, index)


def test_the_tour_runs_and_continues_after_an_interrupt(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    tour = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    client = Interrupting(tour, timeout=300, resources={"metadata": {"path": tmp_path}})
    with client.setup_kernel():
        for index, cell in enumerate(tour.cells):
            cell.source = cell.source.replace("trials=8", "trials=4").replace(": 800}", ": 200}")
            if "run_sweep" in cell.source:
                sweep, cell.source = cell, EVERY_UPDATE + cell.source
                with pytest.raises(CellExecutionError, match="tour is stopped"):
                    client.execute_cell(cell, index)
                assert any(trial.epochs for trial in trials_in(tmp_path / "runs", "tour"))
            client.execute_cell(cell, index)
    assert_whole(tmp_path / "runs", "tour", 4)
    progress, result = (output.data for output in sweep.outputs)
    heading, *links, count = progress["text/plain"].splitlines()
    assert (heading, count) == ("Continuing the sweep tour", "4/4 trials ended")
    assert [line.partition(": http")[0] for line in links] == ["Trials", "Charts"]
    assert "Leaderboard" in result["text/html"] and "<img" in result["text/html"]
    outputs = [output for cell in tour.cells for output in cell.get("outputs", [])]
    assert {output.output_type for output in outputs} == {"display_data", "execute_result"}
    assert "mean of the clicks" in outputs[-2].data["text/html"]
