/*
 * announce.h
 *	  Decides which events there are.
 */
#ifndef BGV_ANNOUNCE_H
#define BGV_ANNOUNCE_H

extern double bgv_announce(void);
extern void bgv_announce_all_open(int endpoint, bool refresh);

#endif
