"""Steps and waits, as docs/journal.md describes them for any language.

The engine keeps the journal and decides when a wait ends. What is left to a worker is to name each
call, to give a replay what the first run got and in the same order, and to mute the output that the
first run sealed.
"""
