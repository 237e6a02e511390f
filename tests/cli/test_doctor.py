import json

import torch

from semvid_kernels.backends import cpu
from semvid_kernels.cli.main import main
from semvid_kernels.selection import self_check


def test_every_back_end_is_checked(capsys):
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert torch.__version__.startswith(report["versions"]["torch"])
    statuses = {row["backend"]: row["status"] for row in report["backends"]}
    assert statuses == {"triton": "ok", "cpu": "ok", "reference": "ok"}


def test_a_wrong_back_end_fails_and_a_missing_one_says_why(capsys, monkeypatch):
    top_k = cpu.top_k
    monkeypatch.setattr(cpu, "top_k", lambda scores, *rest: top_k(-scores, *rest))
    monkeypatch.setattr(
        self_check, "why_unavailable", lambda name, _: {"triton": "no GPU"}.get(name)
    )
    assert main(["doctor"]) == 1
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "cpu cpu failed semvid in torch.float32 picks other tokens than the reference" in lines
    assert any(line.endswith("unavailable no GPU") for line in lines)
