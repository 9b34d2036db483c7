"""`make demo`: an embedded cluster with sessions in several stages, and its board.

Claude Code, git and loopkeeper are the real programs. The model's answers, the issues and their pull requests are
scripted, so it needs no key and spends nothing.
"""
