/*
 * reader.h
 *	  Private copies of pages, as a query would see them.
 */
#ifndef BGV_READER_H
#define BGV_READER_H

#include "io/chunk.h"
#include "sweep/throttle.h"

#define BGV_LONE_PAGES 16

/* Consecutive pages that have been read. */
typedef struct BgvWindow
{
	BlockNumber first;
	int count;
	int capacity;
	char *pages;
	const char **faults; /* why each cannot be used, or NULL */
} BgvWindow;

typedef struct BgvFile
{
	BgvFork fork;
	BgvLayout layout;
	BlockNumber blocks; /* when it was last measured */
	const char *fault;	/* why the last read returned NULL */

	MemoryContext memory;
	BgvWindow run;
	BgvWindow lone[BGV_LONE_PAGES];
	BlockNumber after_lone;
} BgvFile;

typedef enum BgvViewState
{
	BGV_VIEW_STABLE,
	BGV_VIEW_CHANGED,
	BGV_VIEW_UNREADABLE
} BgvViewState;

extern void bgv_reader_begin(BgvBudget *budget);
extern int64 bgv_reader_cost(void);
extern void bgv_file_init(BgvFile *file, const BgvFork *fork, BgvLayout layout);
extern BlockNumber bgv_file_measure(BgvFile *file);
extern const char *bgv_file_read(BgvFile *file, BlockNumber block);
extern bool bgv_file_page_is_empty(const BgvFile *file);
extern void bgv_file_forget(BgvFile *file);
extern void bgv_file_release(BgvFile *file);
extern void bgv_view_begin(void);
extern BgvViewState bgv_view_end(void);

#endif
