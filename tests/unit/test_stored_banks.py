"""What VerdictStore does with an upload that no campaign took."""

from datetime import timedelta

import sqlalchemy as sa
import time_machine

from hardbank.services.verdict_store import banks, tables
from hardbank.v1.question_pb2 import BANK_STANDING_WHOLE, Bank
from hardbank.v1.verdict_store_pb2 import KeepBankRequest
from tests.support.banks import messages, plain


def test_an_untaken_upload_is_deleted_after_a_day_unless_it_was_sent_again():
    def upload(count):
        questions = messages(plain(count))
        bank = Bank(
            name="b", provisional=True, standing=BANK_STANDING_WHOLE, content_hash=banks.content_hash(questions)
        )
        return banks.upload(db, bank, questions).bank_id

    with sa.create_engine("sqlite://").begin() as db, time_machine.travel(0) as clock:
        tables.metadata.create_all(db)
        taken, _, again = upload(1), upload(2), upload(3)
        banks.keep(db, KeepBankRequest(bank_id=taken))
        clock.shift(timedelta(hours=13))
        upload(3)
        clock.shift(timedelta(hours=13))
        new = upload(4)

        for table in (tables.banks, tables.questions):
            assert set(db.scalars(sa.select(table.c.bank_id))) == {taken, again, new}
