/*
 * mask.h
 *	  The part of a page that only a WAL record can change.
 */
#ifndef BGV_MASK_H
#define BGV_MASK_H

#include "page/layout.h"

extern bool bgv_page_mask(const char *page, BlockNumber block, BgvLayout layout,
						  char *masked);
extern bool bgv_page_has_fingerprint(BgvLayout layout, BlockNumber block);
extern bool bgv_page_is_stale(const char *page, const char *newer,
							  BlockNumber block, BgvLayout layout);

#endif
