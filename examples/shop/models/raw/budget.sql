-- @description: Finance's budget for each month of the year.
SELECT "Month" AS month_number, "Category" AS category, "Budget" AS budget
FROM read_xlsx('data/budget.xlsx', sheet = 'Budget')
