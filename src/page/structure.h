/*
 * structure.h
 *	  Is the interior of this page well formed?
 */
#ifndef BGV_STRUCTURE_H
#define BGV_STRUCTURE_H

#include "page/layout.h"

extern const char *bgv_structure_fault(const char *page, BlockNumber block,
									   BgvLayout layout);
extern bool bgv_page_may_precede_wal(const char *page, BlockNumber block,
									 BgvLayout layout);

#endif
