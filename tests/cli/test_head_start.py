"""Headers that other processes read are those that the command would have read."""

import subprocess
import sys

import xarray as xr

import gridrought as gd

# A process of its own, since helpers are started before any thread.
COMMAND = """
from gridrought.cli import head_start, main
head_start._FILES_PER_HELPER = 10
from gridrought.io.products import ahead
take = ahead.read_ahead
def patiently(source):
    ahead._pending[source.path].exception()
    print("ahead" if (found := take(source)) else "here")
    return found
ahead.read_ahead = patiently
main.main()
"""


def test_helpers_read_sound_files_and_leave_a_damaged_one_to_the_command(tmp_path):
    pr = gd.sample().pr[:, 8:10, 10:12]
    for year, part in pr.groupby("time.year"):
        part.to_netcdf(tmp_path / f"pr_{year}.nc")

    python = sys.executable, "-c", COMMAND

    def run(output):
        line = ["spi", tmp_path / "pr_*.nc", "--workers", "2", "-o", tmp_path / output]
        return subprocess.run([*python, *line], capture_output=True, text=True)

    done = run("spi.nc")
    assert done.stdout.count("ahead") == len(set(pr.time.dt.year.values)), done.stderr
    assert (xr.load_dataset(tmp_path / "spi.nc").spi == gd.spi(pr).values).all()
    (last := tmp_path / f"pr_{year}.nc").write_bytes(last.read_bytes()[:900])
    failed = run("other.nc")
    assert failed.returncode == 1 and failed.stderr.startswith(f"error: Cannot read {last}")
