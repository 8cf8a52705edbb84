/*
 * unpack.h
 *	  Values that are compressed, or in the TOAST table.
 */
#ifndef BGV_UNPACK_H
#define BGV_UNPACK_H

#include "lib/stringinfo.h"

#include "compat.h"
#include "deep/check.h"

/* Larger values have their chunks checked, but are never put together. */
#define BGV_LARGEST_UNPACKED (8 * 1024 * 1024)

/* How far a value in the TOAST table has been read. */
typedef struct BgvToastRead
{
	struct varatt_external pointer;
	int32 next_chunk;
	bool is_whole;
	StringInfo bytes; /* if not NULL, it is put together here */
} BgvToastRead;

extern const char *bgv_decompress(const BgvShape *shape, Datum *value);
extern void bgv_toast_begin(BgvToastRead *read, Datum pointer,
							StringInfo bytes);
extern const char *bgv_toast_read(BgvCheck *check, BgvToastRead *read,
								  int chunks);
extern bool bgv_toast_value_is_sound(BgvToastRead *read, const BgvShape *shape);
extern const char *bgv_toast_value(BgvToastRead *read, const BgvShape *shape,
								   Datum *value);

#endif
