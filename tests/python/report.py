"""Runs one file of tests, and prints each outcome as tests/support/programs.lua reads it."""

import os
import sys
import traceback
import unittest


class Lines(unittest.TestResult):
    def show(self, outcome, test, why=""):
        print(outcome, test.id(), " | ".join(why.replace("\t", " ").splitlines()), sep="\t", flush=True)

    def addSuccess(self, test):
        self.show("passed", test)

    def addSkip(self, test, reason):
        self.show("skipped", test, reason)

    def addError(self, test, err):
        self.show("failed", test, "".join(traceback.format_exception(*err)))

    addFailure = addError

    def addSubTest(self, test, subtest, err):
        if err:
            self.addError(subtest, err)


unittest.defaultTestLoader.discover(*os.path.split(sys.argv[1])).run(Lines())
print("done")
