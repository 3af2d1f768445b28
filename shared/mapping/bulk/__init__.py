"""Conversions of whole columns, with no Python for each value.

Each gives exactly what its counterpart for one value gives, or else null. `conversion.convert` passes the values that
became null to that counterpart, which alone knows the rare forms and words the errors.
"""
