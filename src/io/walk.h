/*
 * walk.h
 *	  Lists relation files in a fixed order.
 */
#ifndef BGV_WALK_H
#define BGV_WALK_H

#include "io/relfile.h"

typedef struct BgvListing
{
	BgvSegment *segments;
	int count;
	int capacity;
} BgvListing;

typedef struct BgvWalkCallbacks
{
	/* A directory that should be readable is not. */
	void (*unreadable)(Oid database, Oid tablespace, const char *path,
					   int error);

	/* Called now and then, for work worth one page.  False ends the walk. */
	bool (*proceed)(void);
} BgvWalkCallbacks;

extern void bgv_listing_add(BgvListing *listing, const BgvSegment *segment);
extern bool bgv_walk_cluster(BgvListing *listing,
							 const BgvWalkCallbacks *callbacks);
extern void bgv_walk_fork(BgvListing *listing, const BgvFork *fork,
						  uint32 known_segments);

#endif
