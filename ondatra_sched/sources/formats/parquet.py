"""Reads Parquet files by column name. DuckDB alone would force each file into the types of the first."""

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.copies import Piece
from ondatra_sched.sources.files.versions import File
from ondatra_sched.sources.formats.options import HIVE, Options
from ondatra_sched.sources.formats.reader import FILE_INDEX, FileColumn, Reader, call, index_of
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.schema_evolution import changed_value
from ondatra_sched.warehouse.session import Column


class ParquetReader(Reader):
    @classmethod
    def accepts(cls, options: Options) -> bool:
        return not options.among(("schema", "encryption_config"))

    def inspect(self, changed: list[Piece], known_schema: str | None) -> None:
        self.find_partitions()
        self._read_schemas([file for file in self.files if not file.schema])
        # The first file of each schema: together they give the columns that all the files would.
        firsts: dict[str, File] = {}
        for file in self.files:
            firsts.setdefault(file.schema, file)
        self._models = list(firsts.values())
        self._columns = self._describe(self._models)
        self._filename = self.find_filename(column.name for column in self._columns)
        if len(self._models) > 1 and self.options.flag("union_by_name") is not False:
            added = {self._filename, *(column.name for column in self.partitions)}
            own = {one.schema: [name for name, _ in self._describe([one])] for one in self._models}
            self.refuse_strangers(
                {schema: [n for n in names if n not in added] for schema, names in own.items()}
            )
            unchecked = changed if digest(self.schema()) == known_schema else self.whole
            for model in self._models:
                self._refuse_loss(
                    model, [piece.file for piece in unchecked if piece.file.schema == model.schema]
                )

    def schema(self) -> object:
        hides_index = any(column.name.lower() == "file_index" for column in self._columns)
        return None if hides_index else self._columns

    def columns(self) -> list[FileColumn]:
        return [FileColumn(*column) for column in self._columns]

    def rows(self, pieces: list[Piece], *, indexed: bool = False) -> str:
        files = [piece.file for piece in pieces]
        is_renamed = self._filename and self.hints.names
        if len(files) == len(self.files) and not indexed and not is_renamed:
            return self._call(files)
        models = self._models if len(self._models) > 1 and len(files) < len(self.files) else []
        index = f", {index_of(pieces, len(models))} AS {FILE_INDEX}" if indexed else ""
        where = f" WHERE file_index >= {len(models)}" if models else ""
        if is_renamed:
            url = self.filename(index_of(pieces, len(models)))
            index = f" REPLACE ({url} AS {identifier(str(self._filename))}){index}"
        return f"(SELECT *{index} FROM {self._call([*models, *files])}{where})"

    def _call(self, files: list[File]) -> str:
        options = {"union_by_name": "true"} if len(self._models) > 1 else {}
        options |= {name: value for name, value in self.options.sql.items() if name not in HIVE}
        options |= self.partition_options() | ({"filename": "true"} if self.adds_filename else {})
        return call("read_parquet", (file.path for file in files), options)

    def _describe(self, files: list[File]) -> list[Column]:
        return self.session.columns(f"FROM {self._call(files)}")

    def _read_schemas(self, files: list[File]) -> None:
        if not files:
            return
        source = call("parquet_schema", {file.path for file in files}, {})
        field = "[name, type, duckdb_type, logical_type, repetition_type, num_children::VARCHAR]"
        schemas: dict[str, str] = dict(
            self.session.rows(
                f"SELECT file_name, md5(list({field} ORDER BY column_id)::VARCHAR) FROM {source} GROUP BY 1"
            )
        )
        # DuckDB may spell a path in its own way; such a file is then a schema to itself.
        for file in files:
            file.schema = schemas.get(file.path) or digest([file.path, file.seen])

    def _refuse_loss(self, model: File, files: list[File]) -> None:
        """Refuse a value that the files' common type cannot hold, as DOUBLE cannot a large BIGINT."""
        common = {name.lower(): kind for name, kind in self._columns}
        for name, kind in self._describe([model]) if files else []:
            column, wider = Column(name, kind), common.get(name.lower(), kind)
            if kind == '"NULL"' or changed_value(self.session, self._call(files), column, wider) is None:
                continue
            for file in files:
                if (value := changed_value(self.session, self._call([file]), column, wider)) is not None:
                    raise OndatraError(
                        f"{file.path}: column {name} is {kind} here, but other files make it "
                        f"{wider}, which cannot hold {value}.",
                        "Read these files in a call of their own, and cast the column to one type.",
                    )
