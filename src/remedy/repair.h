/*
 * repair.h
 *	  Writes good copies from memory over damaged pages.
 */
#ifndef BGV_REPAIR_H
#define BGV_REPAIR_H

#include "state/finding.h"

extern bool bgv_repair(const BgvFinding *finding, const char **detail);

#endif
