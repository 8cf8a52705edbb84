/*
 * serverlog.h
 *	  Tells the server's log and statistics of findings.
 */
#ifndef BGV_SERVERLOG_H
#define BGV_SERVERLOG_H

#include "state/finding.h"

extern void bgv_log_opening(const BgvFinding *finding);
extern void bgv_log_hiding(const BgvFinding *finding);
extern void bgv_log_closing(const BgvFinding *finding);

#endif
