/*
 * keyjson.h
 *	  Turns the values of a key into a jsonb object.
 */
#ifndef BGV_KEYJSON_H
#define BGV_KEYJSON_H

#include "access/tupdesc.h"

typedef struct BgvKeyWriter BgvKeyWriter;

extern BgvKeyWriter *bgv_key_writer(TupleDesc columns, int count);
extern Datum bgv_key_to_jsonb(BgvKeyWriter *writer, const Datum *values,
							  bool *nulls);

#endif
