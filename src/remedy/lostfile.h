/*
 * lostfile.h
 *	  Making a relation's file again.
 */
#ifndef BGV_LOSTFILE_H
#define BGV_LOSTFILE_H

#include "remedy/hold.h"

extern int bgv_new_file_open(const BgvFork *fork);
extern void bgv_new_file_write(int fd, char *pages, BlockNumber first,
							   int count);
extern void bgv_new_file_sync(int fd);
extern bool bgv_new_file_link(int fd, const BgvFork *fork, uint32 segno);
extern const char *bgv_release_lost_file(const BgvFork *fork, uint32 segno);
extern const char *bgv_make_room_for_replay(BgvHold *hold, BlockNumber first);

#endif
