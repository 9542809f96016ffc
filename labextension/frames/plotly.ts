/** Draws a plotly figure from its data. guard.ts has run before. */

declare const Plotly: { newPlot(node: Element, figure: Fields): Promise<unknown> } & {
  relayout(node: Element, change: Fields): Promise<unknown>;
  toImage(figure: Fields, size: Fields): Promise<string>;
};

{
  interface Figure {
    data?: Fields[];
    layout?: Fields & { template?: { layout?: Fields }; images?: Fields[] };
    config?: Fields;
    frames?: Fields[];
  }
  // The others name servers, or hold markup.
  const OPTIONS = [
    'staticPlot',
    'scrollZoom',
    'doubleClick',
    'displayModeBar',
    'editable',
    'edits',
    'showTips'
  ];
  const LAYERS = ['coastlines', 'land', 'ocean', 'lakes', 'rivers', 'countries', 'subunits'];

  /** plotly would fetch the world's outlines. It is given a world that has none. */
  const withoutOutlines = (traces: Fields[]) => {
    const objects = Object.fromEntries(
      LAYERS.map(name => [name, { type: 'GeometryCollection', geometries: [] }])
    );
    const topojson = new Proxy({}, { get: () => ({ type: 'Topology', arcs: [], objects }) });
    Object.assign(self, { PlotlyGeoAssets: { topojson } });
    for (const { type, locations, geojson } of traces) {
      if (/^(scatter|choropleth|density)map/.test(String(type))) {
        room.note(
          'map tiles come from the network, so this map is not drawn. Use px.choropleth or px.scatter_geo.'
        );
      } else if (
        (type === 'choropleth' || type === 'scattergeo') &&
        locations &&
        typeof geojson !== 'object'
      ) {
        room.note(
          'plotly fetches the outlines of countries and states from the network, so these places are missing. Pass your own outlines as geojson=, a dict and not a URL, and they are drawn.'
        );
      } else if (type === 'scattergeo') {
        room.note('plotly fetches coastlines from the network, so they are missing.');
      }
    }
    return traces.filter(({ type }) => !/^(scatter|choropleth|density)map/.test(String(type)));
  };

  /** Only the default look follows the theme. One that was chosen stays. */
  const themed = (layout: Figure['layout'] = {}) => {
    const usual = layout.template?.layout;
    if (!theme.dark || usual?.plot_bgcolor !== '#E5ECF6' || layout.paper_bgcolor || layout.plot_bgcolor) {
      return layout.template;
    }
    const DARK: Fields = {
      '#E5ECF6': '#252a33',
      white: '#444b57',
      '#2a3f5f': '#e0e0e0',
      '#EBF0F8': '#252a33',
      '#C8D4E3': '#444b57'
    };
    const dark = JSON.parse(JSON.stringify(layout.template), (_, value: string) =>
      typeof value === 'string' && Object.hasOwn(DARK, value) ? DARK[value] : value
    ) as { layout: Fields };
    return { ...dark, layout: { ...dark.layout, paper_bgcolor: 'rgba(0,0,0,0)' } };
  };

  room.hear = async message => {
    if (message.type !== 'draw') {
      return;
    }
    const { data = [], layout = {}, config = {}, frames } = message.content as Figure;
    const node = Object.assign(room.add('div'), { id: 'chart' });
    node.style.height = `${Number(layout.height) || 450}px`;
    const traces = withoutOutlines(data);
    if (layout.images?.some(({ source }) => !String(source).startsWith('data:image/'))) {
      room.note('an image from a URL was not loaded. Embed it in the figure instead.');
    }
    room.load(message.library);
    theme.changed = () => void Plotly.relayout(node, { template: themed(layout) ?? {} });
    await Plotly.newPlot(node, {
      data: traces,
      frames,
      layout: { ...layout, template: themed(layout) },
      config: {
        ...Object.fromEntries(Object.entries(config).filter(([name]) => OPTIONS.includes(name))),
        responsive: true,
        displaylogo: false,
        showSendToCloud: false
      }
    });
    // In its own colours, whatever the theme.
    const size = { width: Math.min(node.clientWidth, 900) || 700, height: node.clientHeight || 450 };
    const url = await Plotly.toImage({ data: traces, layout }, size).catch(() => '');
    room.tell({ type: 'picture', use: 'still', url });
  };
}
