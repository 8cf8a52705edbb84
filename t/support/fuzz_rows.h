/*
 * fuzz_rows.h
 *	  The deep checks' part of the page fuzzer.
 */
#ifndef BGV_FUZZ_ROWS_H
#define BGV_FUZZ_ROWS_H

#include "page/layout.h"

extern void try_rows(const char *page, BlockNumber block, BgvLayout layout);

#endif
