# @description: The next seven days, each as the mean of its weekday over four weeks.
# @reads: mart.daily_revenue
from datetime import timedelta
from statistics import mean


def fetch(state, db):
    revenue = dict(db.sql("SELECT day, revenue FROM mart.daily_revenue").fetchall())
    for ahead in range(7):
        day = max(revenue) + timedelta(ahead)  # the last day is not complete yet
        weeks = [revenue.get(day - timedelta(weeks=back), 0) for back in range(1, 5)]
        yield {"day": day, "revenue": round(float(mean(weeks)), 2)}
