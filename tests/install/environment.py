"""A new virtual environment that borrows the running one's libraries, so that none is fetched."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# pip's isolated build has to supply the build tools, and the install this package.
NOT_BORROWED = ("semvid", "__editable__", "ninja", "pybind11", "pip")
NOT_INHERITED = (
    *("CXX", "CXXFLAGS", "PYTHONPATH", "TRITON_INTERPRET"),
    *("OPENBLAS_CORETYPE", "SEMVID_INSTRUCTION_SET"),  # an emulated CPU may lack what they name
)


def run(*command, folder, check=True, **variables):
    inherited = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
    result = subprocess.run(
        command, cwd=folder, env=inherited | variables, capture_output=True, text=True
    )
    assert not (check and result.returncode), result.stdout + result.stderr
    return result


def copy_checkout(target):
    """The files that git tracks or would track: nothing that an earlier build left."""
    listing = run("git", "ls-files", "-zco", "--exclude-standard", folder=CHECKOUT).stdout
    for name in listing.split("\0"):
        if (CHECKOUT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, target / name)
    return target


class Environment:
    def __init__(self, folder):
        self.folder, self.borrowed = folder, folder / "borrowed"
        self.bin = folder / "venv" / "bin"
        self.python = self.bin / "python"
        self.borrowed.mkdir(parents=True)
        self.run(sys.executable, "-m", "venv", "--without-pip", "venv")
        for entry in Path(sysconfig.get_path("platlib")).iterdir():
            if not entry.name.startswith(NOT_BORROWED):
                (self.borrowed / entry.name).symlink_to(entry)
        (self.packages,) = folder.glob("venv/lib/python*/site-packages")
        (self.packages / "borrowed.pth").write_text(f"{self.borrowed}\n")

    def run(self, *command, **options):
        return run(*command, folder=self.folder, **options)

    def pip(self, *arguments, **options):
        pip = (sys.executable, "-m", "pip", "--python", self.python)
        return self.run(*pip, *arguments, **options)

    def semvid(self, *arguments, **options):
        return json.loads(self.run(self.bin / "semvid", *arguments, "--json", **options).stdout)

    def doctor(self, **options):
        """The versions, and each back end's row for the CPU."""
        report = self.semvid("doctor", CUDA_VISIBLE_DEVICES="", **options)
        return report["versions"], {row["backend"]: row for row in report["backends"]}

    def remove(self, library):
        for link in self.borrowed.glob(f"{library}*"):
            link.unlink()
