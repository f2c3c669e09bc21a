"""An empty database gets its tables in one step, and must end up as if each migration had been applied."""

import json
import re

import pytest

_DESCRIBE = """
import json
from django.db import connection

definitions = {
    "sqlite": "SELECT tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL",
    "postgresql": '''
        SELECT table_name, concat_ws(' ', column_name, data_type, character_maximum_length, is_nullable,
                                     column_default, is_identity, collation_name)
        FROM information_schema.columns WHERE table_schema = 'public'
        UNION ALL SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'public'
        UNION ALL SELECT conrelid::regclass::text, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE connamespace = 'public'::regnamespace
        UNION ALL SELECT tgrelid::regclass::text, pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    ''',
}
with connection.cursor() as cursor:
    counts = [f"SELECT '{name}', count(*) || ' rows' FROM {name}" for name in connection.introspection.table_names()]
    cursor.execute(" UNION ALL ".join([definitions[connection.vendor], *counts]))
    print(json.dumps(cursor.fetchall()))
"""
_APPLY_EACH_MIGRATION = "from django.core.management import call_command; call_command('migrate', verbosity=0)"


def schema_of(installation, first=""):
    """Each column, constraint, index and count of rows, in no order: a migration adds its columns last."""
    result = installation.python(first + _DESCRIBE)
    assert result.returncode == 0, result.stderr
    return {
        (table, part)
        for table, sql in json.loads(result.stdout)
        for part in (re.split(r" \(|, ", sql.removesuffix(")")) if sql.startswith("CREATE TABLE") else [sql])
    }


@pytest.mark.slow
def test_it_has_the_tables_and_rows_that_the_migrations_make(installation, empty_installation):
    expected = schema_of(empty_installation, _APPLY_EACH_MIGRATION)
    assert len(expected) > 1000
    assert schema_of(installation) == expected
