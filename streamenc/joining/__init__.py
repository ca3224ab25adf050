"""The implementation of `LabelJoiner`: joins of events with late labels, online and replayed.

`processor` applies one event, label or timeout to the `state` and to the pipeline's `steps`.
`replay` reads a `history`, schedules it as an `action_log`, and passes the log to an executor:
`column_replay` where it applies, and otherwise `record_replay`.
"""
