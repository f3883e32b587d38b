"""The built-in names of PostgreSQL, MySQL and SQLite that are known to change nothing and to read no table."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their arguments have a grammar of their own, so the parser must know them by name.
SPECIAL_FUNCTIONS = _names("cast convert extract group_concat normalize overlay position string_agg substring trim")

FUNCTIONS = _names(
    """abs acos acosd acosh asin asind asinh atan atan2 atan2d atand atanh cbrt ceil ceiling cos cosd cosh cot cotd
    degrees div exp factorial floor gcd lcm ln log log10 log2 min_scale mod pi pow power radians rand random round scale
    sign sin sind sinh sqrt tan tand tanh trim_scale trunc truncate width_bucket

    any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp cume_dist dense_rank
    every first_value grouping lag last_value lead max min mode nth_value ntile percent_rank percentile_cont
    percentile_disc range_agg range_intersect_agg rank regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope
    regr_sxx regr_sxy regr_syy row_number std stddev stddev_pop stddev_samp sum total var_pop var_samp variance

    coalesce greatest if ifnull iif isnull least nullif num_nonnulls num_nulls

    ascii bin bit_count bit_length btrim char_length character_length chr concat concat_ws convert_from convert_to crc32
    decode elt encode field find_in_set format from_base64 get_bit get_byte hex initcap instr lcase left length locate
    lower lpad ltrim md5 mid octet_length parse_ident printf quote quote_ident quote_literal quote_nullable regexp_count
    regexp_instr regexp_like regexp_match regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table
    regexp_substr repeat replace reverse right rpad rtrim set_bit set_byte sha1 sha2 sha224 sha256 sha384 sha512 soundex
    split_part starts_with strcmp string_to_array string_to_table strpos substr substring_index to_ascii to_base64
    to_char to_hex to_number translate ucase unhex unicode unistr upper

    adddate addtime age clock_timestamp convert_tz curdate curtime date_add date_bin date_format date_part date_sub
    date_trunc datediff day dayname dayofmonth dayofweek dayofyear from_days from_unixtime hour isfinite julianday
    justify_days justify_hours justify_interval last_day make_date make_interval make_time make_timestamp
    make_timestamptz makedate minute month monthname now quarter sec_to_time second statement_timestamp str_to_date
    strftime subdate sysdate time_format time_to_sec timediff timeofday timestampadd timestampdiff timezone to_date
    to_days to_timestamp transaction_timestamp unix_timestamp unixepoch utc_date utc_timestamp week weekday weekofyear
    year yearweek

    array_append array_cat array_dims array_fill array_length array_lower array_ndims array_position array_positions
    array_prepend array_remove array_replace array_to_string array_upper cardinality generate_series
    generate_subscripts trim_array unnest enum_first enum_last enum_range

    datemultirange daterange int4multirange int4range int8multirange int8range isempty lower_inc lower_inf multirange
    nummultirange numrange range_merge tsmultirange tsrange tstzmultirange tstzrange upper_inc upper_inf

    array_to_json json_agg json_array json_array_elements json_array_elements_text json_array_length json_arrayagg
    json_build_array json_build_object json_contains json_contains_path json_each json_each_text json_extract
    json_extract_path json_extract_path_text json_group_array json_group_object json_insert json_keys json_length
    json_object json_object_agg json_object_keys json_objectagg json_patch json_populate_record json_populate_recordset
    json_pretty json_quote json_remove json_replace json_search json_set json_strip_nulls json_to_record
    json_to_recordset json_tree json_type json_typeof json_unquote json_valid jsonb_agg jsonb_array_elements
    jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text
    jsonb_exists jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object jsonb_object_agg jsonb_object_keys
    jsonb_path_exists jsonb_path_match jsonb_path_query jsonb_path_query_array jsonb_path_query_first
    jsonb_path_query_tz jsonb_populate_record jsonb_populate_recordset jsonb_pretty jsonb_set jsonb_set_lax
    jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_typeof row_to_json to_json to_jsonb

    json_to_tsvector jsonb_to_tsvector numnode phraseto_tsquery plainto_tsquery setweight strip to_tsquery to_tsvector
    ts_delete ts_filter ts_headline ts_lexize ts_rank ts_rank_cd websearch_to_tsquery

    abbrev area box broadcast center circle diameter family gen_random_uuid height host inet_aton inet_ntoa line lseg
    masklen netmask network npoints path point polygon radius uuid width

    col_description current_database current_schema current_schemas current_setting database format_type
    has_column_privilege has_database_privilege has_function_privilege has_schema_privilege has_table_privilege
    obj_description pg_backend_pid pg_blocking_pids pg_column_size pg_database_size pg_get_constraintdef pg_get_expr
    pg_get_function_arguments pg_get_function_result pg_get_functiondef pg_get_indexdef pg_get_partkeydef pg_get_ruledef
    pg_get_serial_sequence pg_get_triggerdef pg_get_userbyid pg_get_viewdef pg_has_role pg_indexes_size
    pg_is_in_recovery pg_postmaster_start_time pg_relation_size pg_size_bytes pg_size_pretty pg_table_is_visible
    pg_table_size pg_total_relation_size pg_typeof sqlite_version to_regclass to_regtype typeof version

    array_to_tsvector cash_words float4send float8send getdatabaseencoding has_any_column_privilege
    has_foreign_data_wrapper_privilege has_sequence_privilege has_server_privilege isclosed isopen jsonb_contained
    jsonb_contains jsonb_delete jsonb_delete_path jsonb_exists_all jsonb_exists_any pg_column_compression
    pg_column_is_updatable pg_current_snapshot pg_describe_object pg_encoding_to_char pg_get_function_arg_default
    pg_get_function_identity_arguments pg_get_statisticsobjdef pg_index_column_has_property pg_index_has_property
    pg_indexam_has_property pg_partition_root pg_relation_is_updatable pg_snapshot_xmax pg_snapshot_xmin
    pg_stat_get_snapshot_timestamp pg_trigger_depth pg_visible_in_snapshot range_adjacent range_contained_by
    range_contains range_minus row_security_active shobj_description to_regcollation to_regnamespace to_regoper
    to_regoperator to_regproc to_regprocedure to_regrole ts_debug tsquery_phrase tsvector_to_array
    txid_current_snapshot txid_snapshot_xmax txid_snapshot_xmin txid_visible_in_snapshot xml_is_well_formed
    xml_is_well_formed_content xml_is_well_formed_document xmlagg xmlcomment xmlconcat xpath xpath_exists"""
)

# What else may stand before a parenthesis: types, and words of the grammar.
BEFORE_PARENTHESIS = SPECIAL_FUNCTIONS | _names(
    """bigint binary bit bool bpchar char character date datetime dec decimal enum float float4 float8 inet int int2
    int4 int8 integer interval json numeric nvarchar smallint text time timestamp timestamptz timetz tinyint varbinary
    varbit varchar varying

    all and any array as between btree by case check conflict cube current_time current_timestamp current_user distinct
    else except exists filter first from gin gist group having ilike in include index insert intersect join key lateral
    like limit localtime localtimestamp materialized not offset on or over overlaps returning rollup row select set sets
    some then union unique using value values when where zone"""
)

# Words that the parser's tokenizer takes for names, though they are grammar where the parser leaves them unplaced.
GRAMMAR = _names(
    """at century conflict current day days decade do dow doy duplicate epoch exclude following groups hour hours
    ignore isodow isoyear key last leading both trailing matched materialized microseconds milliseconds minute minutes
    month months next no nothing nulls only others placing preceding quarter second seconds separator symmetric ties to
    unbounded varying week weeks within without year years zone"""
)

OPERATORS = _names(
    """+ - * / % ^ < > = <= >= <> != == <=> => ! || && & | # ~ << >> <<= >>= |/ ||/ @ ~* !~ !~* ~~ ~~* !~~ !~~* ^@
    -> ->> #> #>> #- @> <@ ? ?| ?& @? @@ !! <-> &< &> -|- ~= <#> <<| |>> &<| |&>
    ## ?# ?- ?-| ?|| @-@ <^ >^ ~<~ ~<=~ ~>=~ ~>~ *= *<> *< *<= *> *>= @@@"""
)

# PostgreSQL reads `u.f` as `f(u)` if `u` has no such column. These built-in functions take a whole row.
WHOLE_ROW = _names(
    """any_out any_value anycompatible_out anycompatiblenonarray_out anyelement_out anynonarray_out array_agg concat
    count first_value hash_record json_agg json_agg_strict json_build_array json_build_object jsonb_agg jsonb_agg_strict
    jsonb_build_array jsonb_build_object lag last_value lead max min num_nonnulls num_nulls pg_collation_for
    pg_column_compression pg_column_size pg_column_toast_chunk_id pg_typeof quote_literal quote_nullable record_out
    record_send row_to_json to_json to_jsonb"""
)

# Columns that every table has. A `rowid` is another name for the key, and the others need a right to the whole table.
SYSTEM_COLUMNS = _names("rowid _rowid_ _rowid ctid tableoid xmin xmax cmin cmax")

# PostgreSQL's types that the parser does not know as such everywhere. A user's type may run any code.
TYPES = _names(
    """box bpchar cid cidr circle int2vector jsonpath line lseg macaddr macaddr8 oid oidvector path pg_lsn point polygon
    record regclass regconfig regdictionary regnamespace regoper regoperator regproc regprocedure regrole regtype tid
    pg_snapshot regcollation tsquery tsvector txid_snapshot unknown varbit xid xid8"""
)

# Catalogs that hold samples or raw pages of other tables.
SHOW_OTHER_TABLES = _names(
    """pg_statistic pg_statistic_ext_data pg_stats pg_stats_ext pg_stats_ext_exprs pg_toast column_statistics
    column_stats sqlite_dbdata sqlite_dbpage sqlite_stat3 sqlite_stat4"""
)

READING_PRAGMAS = _names(
    """table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list foreign_key_check
    database_list integrity_check quick_check"""
)
