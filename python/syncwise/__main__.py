import os
import sys

from ._command import program

os.execv(program(), ["syncwise", *sys.argv[1:]])
