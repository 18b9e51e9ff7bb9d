# The scripts import PyTorch, which need not be installed.
collect_ignore = ["scripts"]
