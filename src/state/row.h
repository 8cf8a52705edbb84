/*
 * row.h
 *	  Named values, from which views, history tables and JSON are all made.
 */
#ifndef BGV_ROW_H
#define BGV_ROW_H

#include "datatype/timestamp.h"

#define BGV_MAX_COLUMNS 32

typedef struct BgvColumn
{
	const char *name;
	Oid type;
	bool isnull;
	int64 number; /* also a boolean, a timestamp or an OID */
	double real;
	const char *text;
} BgvColumn;

typedef struct BgvRow
{
	int count;
	BgvColumn columns[BGV_MAX_COLUMNS];
} BgvRow;

extern void bgv_row_number(BgvRow *row, const char *name, Oid type,
						   int64 number, bool isnull);
extern void bgv_row_bigint(BgvRow *row, const char *name, int64 number);
extern void bgv_row_boolean(BgvRow *row, const char *name, bool value);
extern void bgv_row_real(BgvRow *row, const char *name, double real,
						 bool isnull);
extern void bgv_row_time(BgvRow *row, const char *name, TimestampTz time);
extern void bgv_row_text(BgvRow *row, const char *name, const char *text);
extern Datum bgv_column_datum(const BgvColumn *column);

#endif
