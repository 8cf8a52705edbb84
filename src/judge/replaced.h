/*
 * replaced.h
 *	  What becomes of a finding when its relation leaves the damaged file.
 */
#ifndef BGV_REPLACED_H
#define BGV_REPLACED_H

#include "state/finding.h"

extern void bgv_follow_relation(BgvFinding *finding);

/* For the session that runs the command. */
extern void bgv_note_emptying(Oid relid);
extern void bgv_note_alteration(Oid relid);

#endif
