/*
 * locks.h
 *	  Relation locks that make no command fail.
 */
#ifndef BGV_LOCKS_H
#define BGV_LOCKS_H

#include "nodes/nodes.h"

extern bool bgv_locks_are_welcome(void);
extern bool bgv_try_lock(Oid relid);
extern bool bgv_keep_locks_away(Node *statement);
extern void bgv_allow_locks(void);

#endif
