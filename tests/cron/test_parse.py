import pytest
from hypothesis import given
from hypothesis import strategies as st

from ondatra_sched.cron.describe import describe
from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.errors import OndatraError
from tests.cron.expressions import seeded


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("* * * * *", "every minute"),
        ("*/5 * * * *", "every 5 minutes"),
        ("*/7 * * * *", "at minutes 0, 7, 14, 21, 28, 35, 42, 49 and 56 of every hour"),
        ("5/15 * * * *", "every 15 minutes from minute 5"),
        ("@hourly", "every hour"),
        ("10 * * * *", "every hour at minute 10"),
        ("2 */6 * * *", "every 6 hours from 00:02"),
        ("0 */5 * * *", "at 00:00, 05:00, 10:00, 15:00 and 20:00 every day"),
        ("@daily", "at 00:00 every day"),
        ("@YEARLY", "at 00:00 on the 1st, in January"),
        ("0 9-9 * * *", "at 09:00 every day"),
        ("0 0 13 * 5", "at 00:00 on the 13th and on Friday"),
        ("0 9 1-31 * 1", "at 09:00 every day"),
        ("0 0 */2 * 1", "at 00:00 on odd dates when it is Monday"),
        ("0 0 30 2 1", "at 00:00 on Monday, in February"),
        ("10 7 * * 2-7", "at 07:10 on Tuesday to Sunday"),
        ("0 6 * * fri-sun", "at 06:00 on Friday to Sunday"),
        ("0 18 L * *", "at 18:00 on the last day of the month"),
        ("0 18 15,l 2 *", "at 18:00 on the 15th and on the last day of the month, in February"),
        ("0 18 * * friL", "at 18:00 on the last Friday of the month"),
        ("0 9 * * 2#2,7#2", "at 09:00 on the second Tuesday and Sunday of the month"),
        ("0 9 */2 * 5L", "at 09:00 on odd dates when it is the last Friday"),
        ("40 12 * * 7", "at 12:40 on Sunday"),
        ("*/5 7-20 * * MON-FRI", "every 5 minutes from 07:00 to 20:55 on Monday to Friday"),
        ("0 7-20 * * *", "every hour from 07:00 to 20:00"),
        ("  0\t8  1-4,22 jan,March *\n", "at 08:00 on the 1st to 4th and 22nd, in January and March"),
    ],
)
def test_meaning(text, words):
    assert describe(parse_cron(text)) == words


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("0 0 30 2 *", "never comes"),
        ("0 0 31 4,6 */2", "never comes"),
        ("*/90 * * * *", '"*/30 * * * *"'),
        ("*/120 * * * *", 'Write "0 */2 * * *"'),
        ("0 */48 * * *", "at most 24"),
        ("0 22-2 * * *", 'Write "0 22-23,0-2 * * *"'),
        ("0 0 * nov-feb sat-mon", 'Write "0 0 * 11-12,1-2 6,0-1"'),
        ("@reboot", "an event"),
        ("@dayly", "Did you mean @daily?"),
        ("0 0 LW * *", "no nearest working day"),
        ("0 0 L-3 * *", "Use L for the last day"),
        ("0 0 * * FRI#6", "Use #1 to #5"),
        ("0 0 * * 8L", "Use 0 to 7"),
        ("0 0 * * L", 'Write "0 0 * * SAT"'),
        ("0 0 */15 * 2#2", "never comes"),
        ("0 0 18 L * ?", 'Write "0 18 L * *"'),
        ("0 15 10 ? * 6L", 'Write "15 10 * * 5L"'),
        ("0 15 10 ? * 6#3", 'Write "15 10 * * 5#3"'),
        ("0 15 10 ? * FRI#3", 'Write "15 10 * * FRI#3"'),
        ("0 0 ? * MON", 'Write "0 0 * * MON"'),
        ("0 30 8 ? * MON-FRI", 'Write "30 8 * * MON-FRI"'),
        ("0 0 22 ? * 6", 'Write "0 22 * * FRI"'),
        ("0 0 22 ? * 2-6/2", 'Write "0 22 * * MON-FRI/2"'),
        ("0 0 22 * * 6", 'Write "0 22 * * 6"'),
        ("0 * * * * *", 'Write "* * * * *"'),
        ("*/10 * * * * *", "at most once a minute"),
        ("0 0 12 1 * ? 2030", 'Write "0 12 1 * *". It runs every year'),
        ("15 10 * * ? *", 'Write "15 10 * * *"'),
        ("0 0 * * * /bin/true", "6 fields, not five"),
        ("", "0 fields"),
        ("60 * * * *", "Use 0 to 59"),
        ("0 0 0 * *", "Use 1 to 31"),
        ("*/0 * * * *", "step of 0"),
        ("1,,2 * * * *", "is not a minute"),
        ("0 9 * * 1–5", "U+2013"),
        ("0 9 *\n* *", "U+000A"),
        ("1," * 300 + "1 * * * *", "limit of 500"),
    ],
)
def test_refusal(text, said):
    with pytest.raises(OndatraError) as refused:
        parse_cron(text)
    assert said in str(refused.value)
    assert refused.value.exit_code == 2
    assert refused.value.hint


@seeded(400)
@given(st.lists(st.text("0123579*/,-?#LWmon", min_size=1, max_size=5), min_size=4, max_size=7).map(" ".join))
def test_any_text_is_described_or_refused_with_a_valid_rewrite(text):
    try:
        assert describe(parse_cron(text))
    except OndatraError as error:
        if error.hint.startswith('Write "'):
            assert parse_cron(error.hint.split('"')[1])
