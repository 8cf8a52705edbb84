/*
 * json.h
 *	  Writes JSON.  A key of NULL means an element of an array.
 */
#ifndef BGV_JSON_H
#define BGV_JSON_H

#include "lib/stringinfo.h"

#include "state/row.h"

extern void bgv_json_open(StringInfo json, const char *key, char bracket);
extern void bgv_json_close(StringInfo json, char bracket);
extern void bgv_json_text(StringInfo json, const char *key, const char *text);
extern void bgv_json_time(StringInfo json, const char *key, TimestampTz time);
extern void bgv_json_columns(StringInfo json, const BgvRow *row);

#endif
