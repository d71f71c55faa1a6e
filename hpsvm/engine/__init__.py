"""The one engine: it runs searches and fits on any executor.

Every caller builds a problem with `problems.make_problem`, and hands it to a `Coordinator`.
"""
