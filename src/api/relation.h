/*
 * relation.h
 *	  Checks one relation and all that belongs to it, now.
 */
#ifndef BGV_RELATION_H
#define BGV_RELATION_H

#include "nodes/pg_list.h"

extern List *bgv_verify_relation(Oid relid, bool throttle, bool deep);

#endif
