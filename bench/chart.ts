import { createRequire } from 'node:module';
import { titleOf } from './report.js';
import { labelOf, type Summary } from './results.js';
import { isForeign, isPeer } from './rows.js';

/** The little of ECharts that is used, so that this file type-checks before the package is installed. */
interface ECharts {
  init(
    element: null,
    theme: null,
    options: object,
  ): { setOption(option: object): void; renderToSVGString(): string; dispose(): void };
}

/** There is no background, and these stand out on white and on near black alike. */
const TEXT = '#737d88';
const COLOURS = { keylane: '#2f81f7', peer: '#8b949e', limit: 'transparent' };
const WIDTH = 760;
const BAR_PITCH = 24;
const TITLE_HEIGHT = 28;
const PANEL_GAP = 18;

/** One panel of bars for each throughput row that has peers, or for every one when none has. */
export function toChart(summaries: readonly Summary[]): string {
  const timed = summaries.flatMap((summary) => {
    const speed = summary.figures.recordsPerSecond?.median;
    return speed === undefined ? [] : { ...summary, speed };
  });
  const ofPeers = timed.filter(({ contender }) => isPeer(contender));
  let height = 0;
  const panels = [...new Set((ofPeers.length > 0 ? ofPeers : timed).map(({ row }) => row))].map((row) => {
    const bars = timed.filter((summary) => summary.row === row).sort((a, b) => b.speed - a.speed);
    const top = height;
    height += TITLE_HEIGHT + bars.length * BAR_PITCH + PANEL_GAP;
    return { row, bars, top };
  });

  const echarts = createRequire(import.meta.url)('echarts') as ECharts;
  const chart = echarts.init(null, null, { renderer: 'svg', ssr: true, width: WIDTH, height: Math.max(1, height) });
  chart.setOption({
    animation: false,
    textStyle: { fontFamily: 'sans-serif' },
    title: panels.map(({ row, top }) => ({
      text: `${titleOf(row)}: records a second`,
      top,
      left: 0,
      textStyle: { color: TEXT, fontSize: 15 },
    })),
    grid: panels.map(({ bars, top }) => ({
      top: top + TITLE_HEIGHT,
      height: bars.length * BAR_PITCH,
      left: 250,
      right: 90,
      outerBoundsMode: 'none',
    })),
    xAxis: panels.map((_, gridIndex) => ({ gridIndex, show: false, max: 'dataMax' })),
    yAxis: panels.map(({ bars }, gridIndex) => ({
      gridIndex,
      type: 'category',
      inverse: true,
      data: bars.map(labelOf),
      axisLine: { show: false },
      axisLabel: { color: TEXT, fontSize: 13, interval: 0 },
    })),
    series: panels.map(({ bars }, index) => ({
      type: 'bar',
      silent: true,
      xAxisIndex: index,
      yAxisIndex: index,
      barWidth: 15,
      data: bars.map(({ contender, speed }) => {
        const kind = ['keylane', 'other', 'embedded', 'batch'].includes(contender)
          ? 'keylane'
          : isPeer(contender) || isForeign(contender)
            ? 'peer'
            : 'limit';
        return {
          value: speed,
          itemStyle: { color: COLOURS[kind], borderColor: COLOURS.peer, borderWidth: kind === 'limit' ? 1 : 0 },
          label: {
            show: true,
            position: 'right',
            formatter: speed.toLocaleString('en-US', { maximumSignificantDigits: 3 }),
            color: kind === 'keylane' ? COLOURS.keylane : TEXT,
            fontSize: 13,
            fontWeight: kind === 'keylane' ? 'bold' : 'normal',
          },
        };
      }),
    })),
  });
  const svg = chart.renderToSVGString();
  chart.dispose();
  return svg;
}
