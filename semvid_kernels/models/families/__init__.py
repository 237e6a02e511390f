"""The built-in adapters, which register themselves."""

from . import llava_onevision as llava_onevision
from . import qwen as qwen
from . import smolvlm as smolvlm
