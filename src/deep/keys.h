/*
 * keys.h
 *	  Makes the keys of rows, and compares and hashes keys.
 */
#ifndef BGV_KEYS_H
#define BGV_KEYS_H

#include "deep/check.h"

typedef enum BgvKeyResult
{
	BGV_KEY_MADE,
	BGV_KEY_NOT_WANTED, /* the index is partial, and leaves the row out */
	BGV_KEY_UNKNOWN
} BgvKeyResult;

extern const char *bgv_row_decode(BgvCheck *check, const char *page,
								  OffsetNumber offset);
extern BgvKeyResult bgv_row_key(BgvCheck *check, BgvIndex *index,
								BgvEntry *key);
extern bool bgv_row_key_varies(BgvCheck *check, BgvIndex *index,
							   bool only_predicate);
extern const char *bgv_entry_unpack(const BgvShape *shapes, BgvEntry *entry);
extern uint32 bgv_key_hash(const BgvIndex *index, const BgvEntry *key);
extern int bgv_compare_values(BgvCheck *check, BgvIndex *index, int column,
							  Datum a, Datum b);
extern int bgv_compare_keys(BgvCheck *check, BgvIndex *index, const BgvEntry *a,
							const BgvEntry *b);
extern bool bgv_same_entry(BgvCheck *check, BgvIndex *index, const BgvEntry *a,
						   const BgvEntry *b);

#endif
