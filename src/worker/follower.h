/*
 * follower.h
 *	  Gives the WAL its turns in the sweeper.
 */
#ifndef BGV_FOLLOWER_H
#define BGV_FOLLOWER_H

#include "wal/damage.h"

extern void bgv_follower_start(void);
extern bool bgv_follower_is_due(void);
extern double bgv_follower_turn(void);
extern double bgv_follower_turn_beside_visitor(void);
extern void bgv_follower_turn_and_examine(void);
extern void bgv_follower_catch_up(BgvWalPayment pay);

#endif
