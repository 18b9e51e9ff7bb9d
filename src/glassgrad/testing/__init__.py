"""Checking derivatives against a numerical reference, on inputs that Hypothesis hunts for."""

from glassgrad.extras import require

require("hypothesis", "testing")
