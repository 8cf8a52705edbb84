/*
 * json.c
 *	  Writes JSON with no database at hand.  Runs in the reporter.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "report/json.h"
#include "text.h"

static void
begin_value(StringInfo json, const char *key)
{
	if (json->len > 0 && strchr("{[", json->data[json->len - 1]) == NULL)
		appendStringInfoString(json, ", ");
	if (key != NULL)
		appendStringInfo(json, "\"%s\": ", key);
}

void
bgv_json_open(StringInfo json, const char *key, char bracket)
{
	begin_value(json, key);
	appendStringInfoChar(json, bracket);
}

void
bgv_json_close(StringInfo json, char bracket)
{
	appendStringInfoChar(json, bracket);
}

void
bgv_json_text(StringInfo json, const char *key, const char *text)
{
	begin_value(json, key);
	escape_json(json, bgv_text_to_utf8(text));
}

/* RFC 3339, in UTC. */
void
bgv_json_time(StringInfo json, const char *key, TimestampTz time)
{
	struct pg_tm parts = {0};
	fsec_t microseconds = 0;

	(void) timestamp2tm(time, NULL, &parts, &microseconds, NULL, NULL);
	begin_value(json, key);
	appendStringInfo(json, "\"%04d-%02d-%02dT%02d:%02d:%02d.%06dZ\"",
					 parts.tm_year, parts.tm_mon, parts.tm_mday, parts.tm_hour,
					 parts.tm_min, parts.tm_sec, microseconds);
}

/* Adds a row's columns to the open object. */
void
bgv_json_columns(StringInfo json, const BgvRow *row)
{
	for (const BgvColumn *column = row->columns;
		 column < row->columns + row->count; column++)
	{
		if (!column->isnull && column->type == TEXTOID)
			bgv_json_text(json, column->name, column->text);
		else if (!column->isnull && column->type == TIMESTAMPTZOID)
			bgv_json_time(json, column->name, column->number);
		else
		{
			begin_value(json, column->name);
			if (column->isnull)
				appendStringInfoString(json, "null");
			else if (column->type == BOOLOID)
				appendStringInfoString(json, column->number ? "true" : "false");
			else
				appendStringInfo(json, INT64_FORMAT, column->number);
		}
	}
}
