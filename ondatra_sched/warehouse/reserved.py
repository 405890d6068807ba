"""Names the functions of DuckDB that our own SQL calls.

A macro hides the function of its name from every statement of the session, so `config/` may not define these.
"""

_NAMES = """
    abs any_value approx_count_distinct arg_max array_to_string avg bool_and bool_or chr concat concat_ws
    contains count count_star current_database current_schemas current_setting duckdb_databases
    duckdb_functions duckdb_memory duckdb_tables duckdb_types duckdb_variables duckdb_views encode
    enum_range epoch error finalize first flatten floor from_json greatest hash isfinite
    json_deserialize_sql json_extract json_normalize json_serialize_plan json_serialize_sql json_structure
    json_type json_valid least left len length list list_filter list_transform list_value lower ltrim map
    map_keys map_values max md5 median min mode now nullif parse_formatted_bytes printf query_table random
    range read_csv read_csv_auto read_json read_parquet regexp_extract_all regexp_full_match
    regexp_matches regexp_replace repeat replace row row_number sign signbit split_part starts_with
    strftime strlen struct_extract struct_pack sum to_aggregate_state to_json to_timestamp translate trim
    try_strptime typeof unhex unnest version xor
"""
RESERVED = frozenset(_NAMES.split())
