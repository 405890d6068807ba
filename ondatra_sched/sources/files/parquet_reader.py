"""Parquet files, matched by column name. DuckDB alone would force each file into the types of the first."""

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.options import HIVE
from ondatra_sched.sources.files.pieces import Piece
from ondatra_sched.sources.files.reader import FILE_INDEX, Reader, call, index_of
from ondatra_sched.sources.files.versions import File
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.session import Column


class ParquetReader(Reader):
    def study(self, changed: list[Piece], known_schema: str | None) -> None:
        self.find_partitions()
        self._read_forms([file for file in self.files if not file.form])
        # The first file of each form: together they give the columns that all the files would.
        firsts: dict[str, File] = {}
        for file in self.files:
            firsts.setdefault(file.form, file)
        self._models = list(firsts.values())
        self._columns = self._describe(self._models)
        self.adds_filename = self.lacks_filename(column.name for column in self._columns)
        if len(self._models) > 1 and self.options.flag("union_by_name") is not False:
            unchecked = changed if digest(self.schema()) == known_schema else self.whole
            for model in self._models:
                self._refuse_loss(model, [piece.file for piece in unchecked if piece.file.form == model.form])

    def schema(self) -> object:
        hides_index = any(column.name.lower() == "file_index" for column in self._columns)
        return None if hides_index else self._columns

    def rows(self, pieces: list[Piece], *, indexed: bool = False) -> str:
        files = [piece.file for piece in pieces]
        if len(files) == len(self.files) and not indexed:
            return self._call(files)
        models = self._models if len(self._models) > 1 and len(files) < len(self.files) else []
        index = f", {index_of(pieces, len(models))} AS {FILE_INDEX}" if indexed else ""
        where = f" WHERE file_index >= {len(models)}" if models else ""
        return f"(SELECT *{index} FROM {self._call([*models, *files])}{where})"

    def _call(self, files: list[File]) -> str:
        options = {"union_by_name": "true"} if len(self._models) > 1 else {}
        options |= {name: value for name, value in self.options.sql.items() if name not in HIVE}
        options |= self.partition_options() | ({"filename": "true"} if self.adds_filename else {})
        return call("read_parquet", (file.path for file in files), options)

    def _describe(self, files: list[File]) -> list[Column]:
        return self.session.columns(f"FROM {self._call(files)}")

    def _read_forms(self, files: list[File]) -> None:
        if not files:
            return
        schemas = call("parquet_schema", {file.path for file in files}, {})
        field = "[name, type, duckdb_type, logical_type, repetition_type, num_children::VARCHAR]"
        forms: dict[str, str] = dict(
            self.session.rows(
                f"SELECT file_name, md5(list({field} ORDER BY column_id)::VARCHAR) FROM {schemas} GROUP BY 1"
            )
        )
        # DuckDB may spell a path in its own way; such a file is then a form to itself.
        for file in files:
            file.form = forms.get(file.path) or digest([file.path, file.seen])

    def _refuse_loss(self, model: File, files: list[File]) -> None:
        """The type that two files have in common can be too narrow for one: DOUBLE, for large BIGINTs."""
        common = {name.lower(): kind for name, kind in self._columns}
        for name, kind in self._describe([model]) if files else []:
            wider, value = common.get(name.lower(), kind), identifier(name)
            if wider == kind or kind == '"NULL"':
                continue
            lost = self.session.rows(
                f"SELECT file_index, {value}::VARCHAR FROM {self._call(files)} "
                f"WHERE TRY_CAST(TRY_CAST({value} AS {wider}) AS {kind}) IS DISTINCT FROM {value} LIMIT 1"
            )
            if lost:
                raise OndatraError(
                    f"{files[lost[0][0]].path}: column {name} is {kind} here, but other files make it "
                    f"{wider}, which cannot hold {lost[0][1]}.",
                    "Read these files in a call of their own, and cast the column to one type.",
                )
