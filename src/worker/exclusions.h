/*
 * exclusions.h
 *	  What the current pass leaves out at the user's wish.
 */
#ifndef BGV_EXCLUSIONS_H
#define BGV_EXCLUSIONS_H

#include "io/relfile.h"

extern void bgv_resolve_exclusions(void);
extern bool bgv_database_is_excluded(Oid database);
extern bool bgv_segment_is_excluded(const BgvSegment *segment);
extern bool bgv_excluded_tablespaces_are_current(void);
extern void bgv_refresh_excluded_tablespaces(void);
extern bool bgv_is_excluded_now(const BgvSegment *segment);

#endif
