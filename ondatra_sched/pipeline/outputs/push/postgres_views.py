"""Drops and restores the views on a table, since PostgreSQL changes no column's type under a view."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.outputs.push.target import Target
from ondatra_sched.sql.quoting import literal, literals

# The views that use the columns, and the views on those, each after all that it reads.
_VIEWS = """
WITH RECURSIVE uses AS (
  SELECT refobjid, refobjsubid, ev_class FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid
  WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass AND ev_class <> refobjid
), found(id, depth) AS (
  SELECT ev_class, 1 FROM uses JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
  WHERE attrelid = {table}::regclass AND attname IN ({names})
  UNION SELECT ev_class, depth + 1 FROM uses JOIN found ON refobjid = id WHERE depth < 100
)
SELECT id, id::regclass::text AS name, relkind = 'v' AND pg_has_role(relowner, 'USAGE') AND NOT relhastriggers
  AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = id AND rulename <> '_RETURN')
  AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND (attacl IS NOT NULL OR atthasdef))
FROM (SELECT id, max(depth) AS depth FROM found GROUP BY id) AS deepest JOIN pg_class ON pg_class.oid = id
ORDER BY depth, id
"""
_ROLE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
_GRANTS = "pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))"
_DEFINITION = """
SELECT format('CREATE VIEW %s %s AS %s ALTER VIEW %1$s OWNER TO %4$s', oid::regclass,
  'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(oid), relowner::regrole)
FROM pg_class WHERE oid = {view}
"""
_GRANTS_AND_COMMENTS = f"""
SELECT format('GRANT %s ON %s TO %s %s', privilege_type, oid::regclass, {_ROLE},
  CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
FROM {_GRANTS} WHERE oid = {{view}}
UNION ALL
SELECT format('COMMENT ON %s IS %L',
  coalesce('COLUMN ' || objoid::regclass || '.' || quote_ident(attname), 'VIEW ' || objoid::regclass),
  description)
FROM pg_description LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
WHERE objoid = {{view}} AND classoid = 'pg_class'::regclass
"""
_REVOKES = f"""
SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', oid::regclass, {_ROLE})
FROM {_GRANTS} WHERE oid = {{name}}::regclass
"""


@contextmanager
def views_set_aside(target: Target, names: Sequence[str]) -> Iterator[None]:
    """Drop the views that use these columns, and afterwards restore them with their owners and grants."""
    saved = []
    for view, name, is_restorable in target.query(
        _VIEWS.format(table=literal(target.table), names=literals(names))
    ):
        if not is_restorable:
            raise OndatraError(
                f"{', '.join(names)} must get a wider type, and {name} is in the way: "
                "it is more than a plain view, or belongs to another role.",
                "Drop it, run the model and create it again; or cast the column to its old type.",
            )
        definition = target.query(_DEFINITION.format(view=view))[0][0]
        saved.append((name, definition, target.query(_GRANTS_AND_COMMENTS.format(view=view))))
    for name, _, _ in reversed(saved):
        target.execute(f"DROP VIEW {name}")
    yield
    for name, definition, grants in saved:
        target.execute(definition)
        # Default privileges may have given the new view rights that the old one lacked.
        for (statement,) in [*target.query(_REVOKES.format(name=literal(name))), *grants]:
            target.execute(statement)
