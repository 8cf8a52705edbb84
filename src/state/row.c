/*
 * row.c
 *	  Builds rows of named values.  Used by every process; only
 *	  bgv_column_datum() needs a database.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/builtins.h"

#include "state/row.h"
#include "text.h"

static void
add(BgvRow *row, BgvColumn column)
{
	Assert(row->count < BGV_MAX_COLUMNS);
	row->columns[row->count++] = column;
}

void
bgv_row_number(BgvRow *row, const char *name, Oid type, int64 number,
			   bool isnull)
{
	add(row, (BgvColumn){name, type, isnull, .number = number});
}

void
bgv_row_bigint(BgvRow *row, const char *name, int64 number)
{
	bgv_row_number(row, name, INT8OID, number, false);
}

void
bgv_row_boolean(BgvRow *row, const char *name, bool value)
{
	bgv_row_number(row, name, BOOLOID, value, false);
}

void
bgv_row_real(BgvRow *row, const char *name, double real, bool isnull)
{
	add(row, (BgvColumn){name, FLOAT8OID, isnull, .real = real});
}

/* 0 is NULL. */
void
bgv_row_time(BgvRow *row, const char *name, TimestampTz time)
{
	bgv_row_number(row, name, TIMESTAMPTZOID, time, time == 0);
}

/* An empty string is NULL.  The text is not copied. */
void
bgv_row_text(BgvRow *row, const char *name, const char *text)
{
	add(row, (BgvColumn){name, TEXTOID, text[0] == '\0', .text = text});
}

Datum
bgv_column_datum(const BgvColumn *column)
{
	if (column->isnull)
		return (Datum) 0;
	switch (column->type)
	{
		case TEXTOID:
			return CStringGetTextDatum(bgv_text_to_database(column->text));
		case FLOAT8OID:
			return Float8GetDatum(column->real);
		case BOOLOID:
			return BoolGetDatum(column->number != 0);
		case INT4OID:
			return Int32GetDatum((int32) column->number);
		case OIDOID:
			return ObjectIdGetDatum((Oid) column->number);
		default:
			return Int64GetDatum(column->number);
	}
}
