/*
 * header.h
 *	  What the header tells, on a page of any access method.  Pure functions.
 */
#ifndef BGV_HEADER_H
#define BGV_HEADER_H

#include "storage/bufpage.h"

static inline const PageHeaderData *
bgv_page_header(const char *page)
{
	return (const PageHeaderData *) page;
}

static inline XLogRecPtr
bgv_page_lsn(const char *page)
{
	return PageGetLSN((Page) page);
}

static inline char *
bgv_nth_page(char *pages, size_t n)
{
	return pages + n * BLCKSZ;
}

/* Accepts just the headers that the server accepts. */
static inline bool
bgv_header_is_sane(const char *page)
{
	const PageHeaderData *header = bgv_page_header(page);

	return header->pd_upper != 0 &&
		   (header->pd_flags & ~PD_VALID_FLAG_BITS) == 0 &&
		   header->pd_lower <= header->pd_upper &&
		   header->pd_upper <= header->pd_special &&
		   header->pd_special <= BLCKSZ &&
		   header->pd_special % MAXIMUM_ALIGNOF == 0;
}

/*
 * Is the page zero, or initialized but not used since?  Initializing is not
 * WAL-logged, so a crash may turn the one into the other.
 */
static inline bool
bgv_page_is_blank(const char *page)
{
	return bgv_page_header(page)->pd_lower <= SizeOfPageHeaderData &&
		   bgv_page_lsn(page) == InvalidXLogRecPtr;
}

#endif
