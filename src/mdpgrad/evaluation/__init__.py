"""The values and visitation of a given policy.

All strictly positive policies of a model share one pattern of moves, so a `Plan` orders the states
and finds the fill once. An `Evaluator` then only redoes the numbers: it mixes the policy's `Chain`,
and solves on it by `elimination`, or by `iteration` where that is much cheaper.
"""
