/*
 * descent.h
 *	  Does a page stem from a good copy, or from the damage?
 */
#ifndef BGV_DESCENT_H
#define BGV_DESCENT_H

#include "page/layout.h"

#define BGV_MAX_LANDMARKS 40

/* The hash of an item that tells a block's good copy from its damage. */
typedef struct BgvLandmark
{
	BlockNumber block;
	uint32
		hash; /* its low bit is set if only the damage should have the item */
	TransactionId xmax; /* that deleted such a row, if the good copy shows it */
} BgvLandmark;

typedef struct BgvLandmarks
{
	int count;
	BgvLandmark items[BGV_MAX_LANDMARKS];
} BgvLandmarks;

extern void bgv_landmarks_pick(BgvLandmarks *landmarks, const char *good,
							   const char *damaged, BlockNumber block,
							   BgvLayout layout);
extern void bgv_landmarks_merge(BgvLandmarks *landmarks,
								const BgvLandmarks *others);
extern bool bgv_landmarks_cover(const BgvLandmarks *landmarks,
								BlockNumber block);
extern bool bgv_landmarks_show_descent(const BgvLandmarks *landmarks,
									   const char *page, BlockNumber block,
									   BgvLayout layout, TransactionId horizon);
extern bool bgv_pages_share_item(const char *a, const char *b,
								 BgvLayout layout);
extern bool bgv_page_has_row_before(const char *page, TransactionId horizon);

#endif
