"""Records into the database, with their totals in the same transaction."""

import json
from collections.abc import Sequence

import msgspec

from synapass.core.records import Record
from synapass.metering.rollups import Rollup
from synapass.metering.sums import LONGEST_NAME
from synapass.store.database import Database, Transaction, marks

Entry = tuple[Record, bytes]  # a record and its JSON, which the journal and the log both keep

REWRITE_LOCK = "ledger merge"  # held by whatever may replace a stored record

decode_record = msgspec.json.Decoder(Record).decode
_encode = msgspec.json.Encoder().encode
_COLUMNS = ("id", "started_at", "kind", "key_id", "client_request_id", "record")


def entry_of(record: Record) -> Entry:
    try:
        return record, _encode(record)
    except UnicodeEncodeError:  # a header's stray bytes arrive as lone surrogates
        text = json.dumps(msgspec.to_builtins(record), ensure_ascii=False)
        line = text.encode(errors="replace")
        return decode_record(line), line


async def insert(database: Database, entries: Sequence[Entry]) -> None:
    """The quick way, for new records. Raises `ConstraintError` if one is there already."""
    async with database.transaction() as transaction:
        await write(transaction, entries, Rollup())


async def merge(database: Database, entries: Sequence[Entry]) -> None:
    """Safe to repeat. A record that is there stays, unless the new one tells more."""
    new = {entry[0].id: entry for entry in entries}
    async with database.transaction(REWRITE_LOCK) as transaction:
        replaced = []
        sql = f"SELECT record FROM requests WHERE id IN {marks(len(new))}"
        for (text,) in await transaction.fetch(sql, *new):
            stored = decode_record(text)
            if _supersedes(new[stored.id][0], stored):
                replaced.append(stored)
            else:
                del new[stored.id]
        rollup = Rollup()
        if replaced:
            ids = rollup.add(replaced, sign=-1)
            await transaction.execute(f"DELETE FROM requests WHERE id IN {marks(len(ids))}", *ids)
        await write(transaction, list(new.values()), rollup)


def _supersedes(new: Record, stored: Record) -> bool:
    """Each attempt leaves an interrupted record, which has the cost of those before it too."""
    is_later = new.outcome != "interrupted" or len(new.attempts) > len(stored.attempts)
    return stored.outcome == "interrupted" and is_later


async def write(transaction: Transaction, entries: Sequence[Entry], rollup: Rollup) -> None:
    kinds = rollup.add([record for record, _ in entries])
    rows = [
        (
            record.id,
            record.started_at,
            kinds[record.id],
            record.key_id,
            record.client_request_id and record.client_request_id[:LONGEST_NAME],
            line.decode(),
        )
        for record, line in entries
    ]
    await transaction.insert("requests", _COLUMNS, rows)
    await rollup.write(transaction)
